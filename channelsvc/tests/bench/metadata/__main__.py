"""What the benchmark starts inside each test cloud."""

from channelsvc.tests.bench.metadata import in_cloud

in_cloud.main()
