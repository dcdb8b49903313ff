"""What is drawn, as plain data, and its SVG and PNG forms. Nothing here needs a browser."""
