"""Where each shape of a picture goes. Templates write the SVG, so recorded text is escaped there as everywhere."""
