"""Turns spans and providers' HTTP bodies into steps. Only this package knows producers' attribute names."""
