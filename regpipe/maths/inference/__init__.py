"""The covariance of β̂, one file for each kind, and the tests that follow from it."""
