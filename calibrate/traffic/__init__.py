"""What an app's log is used for: labelling and drift."""
