"""`wb.compare`: where two models, backends or precisions part ways."""
