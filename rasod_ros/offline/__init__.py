"""The frame pipeline run over a source, and the output writers of `rasod predict`."""
