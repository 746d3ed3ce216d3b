from mock_encoder import model  # noqa: F401
