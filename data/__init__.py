"""Built-in cities and dataset presets, installed as `simulator.data`."""
