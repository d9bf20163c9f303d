"""Run the check named by the first argument, and print its result as the last line of JSON."""

import json
import sys

from rasod_ros.doctor.checks import CHECKS
from rasod_ros.doctor.result import CheckResult, CheckState, format_error

try:
    result = CHECKS[sys.argv[1]].run()
# A corrupt library can raise any exception.
except Exception as error:
    result = CheckResult(CheckState.BROKEN, format_error(error))
print(f"\n{json.dumps(result)}", flush=True)
