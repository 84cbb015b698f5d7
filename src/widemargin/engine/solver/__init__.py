"""The dual solver: the problem, the descent, working sets, SMO and Newton steps."""
