"""The training API, which runs the Go learners from Python."""

from .command import compare as compare
from .command import evaluate as evaluate
from .command import resume as resume
from .command import sweep as sweep
from .command import train as train
from .command import tune as tune
from .diagnosis import Diagnosis as Diagnosis
from .diagnosis import diagnose as diagnose
from .estimates import Estimate as Estimate
from .estimates import estimate as estimate
from .results import Comparison as Comparison
from .results import Evaluation as Evaluation
from .results import Event as Event
from .results import Study as Study
from .results import Sweep as Sweep
