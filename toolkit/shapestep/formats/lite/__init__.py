"""TFLite and Circle, two flatbuffer formats with nearly one schema."""
