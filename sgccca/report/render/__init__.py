"""A video of a rig's tracks: the cameras with boxes by person, and a map with trails."""

from sgccca.report.render.movie import write_movie

__all__ = ["write_movie"]
