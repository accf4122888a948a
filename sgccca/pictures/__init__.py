"""A recording's pictures, from videos and folders of images, and the crops of its boxes."""

from sgccca.pictures.crops import load_crops
from sgccca.pictures.footage import read_pictures

__all__ = ["load_crops", "read_pictures"]
