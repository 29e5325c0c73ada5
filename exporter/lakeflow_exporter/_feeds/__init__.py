"""The bundled feeds. Every oddity of the service ends in this package."""
