from defusedxml.ElementTree import fromstring


def texts_in(svg):
    """Parsing also shows that the picture is sound XML."""
    return [element.text for element in fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]
