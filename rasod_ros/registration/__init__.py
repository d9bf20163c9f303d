"""Registration of the thermal camera to the RGB camera, from a recording or from point pairs."""
