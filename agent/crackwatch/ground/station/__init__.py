"""The ground station: a web page fed by MQTT, and the review of a survey folder."""
