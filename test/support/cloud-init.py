"""Prints, as JSON, the scripts that cloud-init would run for each user data, in its order.

Only cloud-init's part handling is used. It runs no script, and reads no data source or URL.
The input is a JSON list of user data in base64. The argument is a scratch directory.
"""

import base64
import json
import os
import sys

from cloudinit import handlers, subp, user_data, util
from cloudinit.handlers import boot_hook, cloud_config, shell_script


class Paths:
    def __init__(self, root):
        self.root = root

    def get_ipath_cur(self, name):
        return os.path.join(self.root, name)

    get_ipath = get_ipath_cur


def refuse_include(*_):
    raise RuntimeError("#include would fetch a URL")


def scripts_of(blob, paths):
    ran = []

    def record(command, *_, **__):
        with open(command[0], encoding="utf-8") as file:
            ran.append({"name": os.path.basename(command[0]), "text": file.read()})

    subp.subp = record
    config = cloud_config.CloudConfigPartHandler(paths)
    by_type = {
        "text/x-shellscript": shell_script.ShellScriptPartHandler(paths),
        "text/cloud-boothook": boot_hook.BootHookPartHandler(paths, None),
        "text/cloud-config": config,
    }

    def handle(data, filename, payload, headers):
        handler = by_type.get(headers["Content-Type"])
        if handler:
            handlers.run_part(handler, data, filename, payload, "once-per-instance", headers)

    handlers.walk(user_data.UserDataProcessor(paths).process(blob), handle, None)

    # These two steps are those of the modules bootcmd and runcmd.
    merged = config.cloud_buf or {}
    if merged.get("bootcmd"):
        ran.append({"name": "bootcmd", "text": util.shellify(merged["bootcmd"])})
    scripts = paths.get_ipath("scripts")
    if merged.get("runcmd"):
        util.write_file(os.path.join(scripts, "runcmd"), util.shellify(merged["runcmd"]), 0o700)
    subp.runparts(scripts)
    return ran


user_data.UserDataProcessor._do_include = refuse_include
# Otherwise it looks for the machine's certificates, which only #include needs.
util.fetch_ssl_details = lambda *_: {}
blobs = [base64.b64decode(text) for text in json.load(sys.stdin)]
print(json.dumps([scripts_of(blob, Paths(os.path.join(sys.argv[1], str(n)))) for n, blob in enumerate(blobs)]))
