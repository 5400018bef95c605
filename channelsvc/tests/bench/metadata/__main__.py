"""What the benchmark starts inside each test cloud."""

from channelsvc.tests.bench import clouds
from channelsvc.tests.bench.metadata import in_cloud

clouds.main(in_cloud.race)
