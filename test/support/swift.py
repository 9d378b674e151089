"""OpenStack Swift with its S3 API, all four servers in one process: swift.py FOLDER ACCESS_KEY SECRET_KEY."""
import os
import sys

import eventlet
import eventlet.wsgi
from swift.common import utils

utils.eventlet_monkey_patch()
utils.HASH_PATH_SUFFIX = b'sluice'

from swift.account.server import AccountController
from swift.common.http_protocol import SwiftHttpProtocol
from swift.common.middleware import listing_formats, tempauth
from swift.common.middleware.s3api import s3api
from swift.common.ring import RingBuilder
from swift.container.server import ContainerController
from swift.obj.server import ObjectController
from swift.proxy.server import Application

folder, access_key, secret_key = sys.argv[1:]
os.makedirs(f'{folder}/disk')
conf = {'swift_dir': folder, 'devices': folder, 'mount_check': 'false', 'log_level': 'CRITICAL', 'log_requests': 'false',
        'account_autocreate': 'true', 'fallocate_reserve': '0', 'node_timeout': '60', 'conn_timeout': '60',
        'container_update_timeout': '60'}


def serve(app):
    listener = eventlet.listen(('127.0.0.1', 0), reuse_port=False)
    eventlet.spawn(eventlet.wsgi.server, listener, app, protocol=SwiftHttpProtocol, log_output=False)
    return listener.getsockname()[1]


class NoCache:
    """In place of memcached, without which tempauth refuses to run."""

    def __getattr__(self, name):
        return lambda *args, **kwargs: None


for name, server in [('account', AccountController), ('container', ContainerController), ('object', ObjectController)]:
    ring = RingBuilder(1, 1, 1)
    ring.add_dev({'region': 1, 'zone': 1, 'weight': 1, 'device': 'disk', 'ip': '127.0.0.1', 'port': serve(server(conf))})
    ring.rebalance()
    ring.get_ring().save(f'{folder}/{name}.ring.gz')

app = tempauth.filter_factory({**conf, f"user_{access_key.replace(':', '_')}": f'{secret_key} .admin'})(Application(conf))
app = listing_formats.filter_factory(conf)(s3api.filter_factory(conf)(app))
print(serve(lambda env, respond: app({**env, 'swift.cache': NoCache()}, respond)), flush=True)
# The server ends with the process that started it.
eventlet.hubs.trampoline(sys.stdin.fileno(), read=True)
