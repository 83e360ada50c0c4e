from tests.support.google.fixtures import google_fixture  # noqa: F401
from tests.support.microsoft.fixtures import microsoft, stand_in  # noqa: F401
