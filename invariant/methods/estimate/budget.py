spend=None
