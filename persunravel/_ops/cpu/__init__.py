from persunravel._ops.plain import *  # noqa: F403
