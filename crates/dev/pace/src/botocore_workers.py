"""Workers that share one botocore client in adaptive mode. Arguments: URL, workers, seconds.

It prints a line as they start, and then the number of calls that failed.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import botocore.config
import botocore.exceptions
import botocore.session

url, workers, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
client = botocore.session.get_session().create_client(
    "dynamodb",
    endpoint_url=url,
    region_name="none",
    aws_access_key_id="none",
    aws_secret_access_key="none",
    config=botocore.config.Config(
        retries={"mode": "adaptive", "total_max_attempts": 3},
        max_pool_connections=workers,
        proxies={},
    ),
)


def work(_):
    while True:
        try:
            client.list_tables()
        except botocore.exceptions.ClientError:
            failed.append(1)


failed = []
print("started", flush=True)
pool = ThreadPoolExecutor(workers)
for worker in range(workers):
    pool.submit(work, worker)
time.sleep(seconds)
print(len(failed), flush=True)
# Workers that still wait for a token could take minutes to end.
os._exit(0)
