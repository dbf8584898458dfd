from tests.support.isaac import quick_collections  # noqa: F401
