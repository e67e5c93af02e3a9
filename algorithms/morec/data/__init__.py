"""Tasks, and their datasets: finding, downloading, reading and recording them."""
