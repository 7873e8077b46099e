"""Ba, Erdogdu, Suzuki, Wang and Wu (2023): learning a single-index target from spiked inputs."""
