import os
import tempfile

from hypothesis import HealthCheck, settings

# Before anything imports Prefect or Arrow's S3: no test may reach beyond this machine or touch the user's own state.
os.environ.update(
    PREFECT_HOME=tempfile.mkdtemp(prefix="regpipe-test-prefect-"),
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    AWS_EC2_METADATA_DISABLED="true",
)
os.environ.pop("PREFECT_API_URL", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
