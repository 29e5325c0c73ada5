"""The bundled collectors. Each is one module and one entry point, as a plugin would be."""
