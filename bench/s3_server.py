"""moto's S3 server on loopback. A file says how many seconds to add to each request."""

import logging
import sys
import time
from pathlib import Path

from moto.server import create_backend_app
from werkzeug.serving import make_server


def main(delay_file):
    application = create_backend_app("s3")

    def delayed(environment, respond):
        time.sleep(float(delay_file.read_text()))
        return application(environment, respond)

    logging.disable(logging.INFO)
    server = make_server("127.0.0.1", 0, delayed, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
