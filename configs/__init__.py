"""Built-in scenarios, installed as `dispatch.configs`."""
