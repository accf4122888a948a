"""A recording's pictures, from videos and folders of images, and the crops of its boxes."""

from sgccca.video.crops import load_crops
from sgccca.video.pictures import read_pictures

__all__ = ["load_crops", "read_pictures"]
