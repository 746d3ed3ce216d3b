"""The parts of a session, one for each job. They share a `State`."""
