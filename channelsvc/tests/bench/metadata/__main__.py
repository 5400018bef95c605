"""What the benchmark starts inside each test cloud."""

from channelsvc.tests.bench.metadata import race

race.main()
