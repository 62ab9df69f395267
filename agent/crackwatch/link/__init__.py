"""MQTT messages and their delivery."""
