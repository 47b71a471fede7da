"""The client, which uses envs or a learner that live in another process or on a server."""

from .envs import make as make
from .envs import make_vec as make_vec
