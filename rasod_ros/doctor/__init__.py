"""Installation checks for `rasod doctor`. Running them requires only the standard library."""
