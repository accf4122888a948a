

def test_clipping_names_more_boxes_at_the_border(real_data):
    plain, clipped = (wildtrack_detections(real_data, clip) for clip in (False, True))
    gained = plain.box[(plain.identity == -1) & (clipped.identity != -1)]
    at_border = (gained[:, 0] < 30) | (gained[:, 2] > 1890) | (gained[:, 3] > 1050)
    assert len(gained) > 100
    assert at_border.float().mean() > 0.8
