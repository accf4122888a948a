# The public API.

from .core.batch import Association as Association
from .core.batch import Batch as Batch
from .core.batch import Graph as Graph
from .core.recording import Footage as Footage
from .core.recording import Recording as Recording
from .core.scenes import to_batch as to_batch
from .detect.job import detect_people as detect_people
from .errors import InputError as InputError
from .errors import InputWarning as InputWarning
from .geometry.rig import Camera as Camera
from .geometry.rig import Rig as Rig
from .io.own_rig import read_rig as read_rig
from .io.scores.matrices import pair_scores as pair_scores
from .methods import Method as Method
from .methods.checkpoint import load_method as load_method
from .metrics.evaluation import score as score
from .pipeline import Associator as Associator
from .pipeline import Matches as Matches
from .pipeline import Tracker as Tracker
from .reid import Encoder as Encoder
from .reid import embed as embed
from .reid import load_encoder as load_encoder
from .stress.trial import stress_test as stress_test
from .tracking import Instants as Instants
from .tracking import TrackingMethod as TrackingMethod
from .tracking import Tracks as Tracks
from .video import read_pictures as read_pictures

__all__: list[str]
