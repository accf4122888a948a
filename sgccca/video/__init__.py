"""A recording's pictures, from videos and folders of images, and the crops of its boxes."""

from sgccca.video.crops import load_crops
from sgccca.video.decoder import frame_rate
from sgccca.video.pictures import read_pictures

__all__ = ["frame_rate", "load_crops", "read_pictures"]
