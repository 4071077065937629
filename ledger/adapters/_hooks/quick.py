"""The script that settings name for a server's hooks: `python -I -S quick.py hook VENDOR --db URL --token-file FILE`.

A script is compiled at each start, so all the work is in modules. Settings hold this path: do not move the file.
"""

import sys

if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 4)[0])
    from ledger.adapters._hooks.served.client import main

    main(sys.argv[2:])
