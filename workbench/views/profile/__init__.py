"""A profile as pictures: the timeline of a run, the spread over runs, and the roofline."""
