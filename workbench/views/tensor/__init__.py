"""The values of a tensor as pictures: feature maps, filters, one channel, a histogram."""
