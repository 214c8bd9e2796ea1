"""The Prefect flows, and the commands that run and serve them. No other part of regpipe imports Prefect."""

import os

# Prefect reads these as it is imported, and every child process inherits them. Neither implies the other.
os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
