"""A contract check for each interface, for a plugin's own tests. Each raises `AssertionError` at the first breach.

Each takes the component's class, and then its options as keywords.
"""

from kdkit.testing.data import check_data_source, check_task
from kdkit.testing.deployers import check_deployer
from kdkit.testing.networks import check_head, check_student, check_teacher
from kdkit.testing.strategies import check_strategy

__all__ = [
    "check_data_source",
    "check_deployer",
    "check_head",
    "check_strategy",
    "check_student",
    "check_task",
    "check_teacher",
]
