"""The request and response bodies of model providers' HTTP APIs."""
