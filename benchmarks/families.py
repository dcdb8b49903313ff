"""One small model from each of many families of timm, torchvision and transformers. `sweep.py` loads them.

Each entry gives a function that builds the module with random weights, and the side of its square input.
"""

from functools import partial
from importlib import import_module


def timm(name, side=64, **options):
    return lambda: import_module("timm").create_model(name, **options), side


def sized(name, side=64, **options):
    """For the families whose weights depend on the input's size."""
    return timm(name, side, img_size=side, **options)


def timm_class(name, **options):
    """For the families whose named models cannot be made shallower."""
    return lambda: getattr(import_module("timm.models"), name)(**options), 64


def torchvision(name, side=64, **options):
    return lambda: import_module("torchvision.models").get_model(name, **options), side


def transformers(kind, side=64, backbone=None, **settings):
    def build():
        library = import_module("transformers")
        model = getattr(library, kind)
        inner = {"backbone_config": getattr(library, backbone[0])(**backbone[1])} if backbone else {}
        return model(model.config_class(**settings, **inner))

    return build, side


ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
vit = partial(transformers, image_size=64, patch_size=16, **ENCODER)
STAGES = {"embedding_size": 8, "hidden_sizes": [16, 32, 32, 64], "depths": [1, 1, 1, 1]}
DECODER = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
SWIN = {"embed_dim": 16, "depths": [2, 2], "num_heads": [1, 2], "window_size": 4, "image_size": 64}


def resnet(*stages):
    return "ResNetConfig", STAGES | {"out_indices": list(stages)}


TIMM = {
    "beit": sized("beit_base_patch16_224", depth=2, embed_dim=48),
    "byobnet": timm("test_byobnet"),
    "cait": sized("cait_xxs24_224", depth=2),
    "coat": sized("coat_lite_tiny", serial_depths=[1, 1, 1, 1]),
    "convit": sized("convit_tiny", depth=3, local_up_to_layer=2),
    "convmixer": timm_class("ConvMixer", dim=32, depth=2),
    "convnext": timm("test_convnext"),
    "convnextv2": timm("convnextv2_atto", depths=(1, 1, 1, 1)),
    "cspnet": timm("cs3darknet_focus_s"),
    "davit": timm("davit_tiny", depths=(1, 1, 1, 1)),
    "densenet": timm("densenet121", block_config=(2, 2, 2, 2)),
    "dla": timm("dla46_c"),
    "edgenext": timm("edgenext_xx_small", depths=(1, 2, 2, 2)),
    "efficientformer": timm("efficientformer_l1", 224, depths=(1, 1, 1, 2)),
    "efficientnet": timm("test_efficientnet"),
    "efficientvit": timm("efficientvit_b0", depths=(1, 1, 1, 1, 1)),
    "eva": sized("eva02_tiny_patch14_224", 56, depth=2),
    "fastvit": timm("fastvit_t8", layers=(1, 1, 1, 1)),
    "ghostnet": timm("ghostnet_050"),
    "hgnet": timm("hgnetv2_b0"),
    "inception_next": timm("inception_next_atto", depths=(1, 1, 1, 1)),
    "mambaout": timm("test_mambaout"),
    "maxvit": sized("maxvit_pico_rw_256", depths=(1, 1, 1, 1)),
    "metaformer": timm_class("MetaFormer", depths=[1, 1, 1, 1]),
    "mlp_mixer": timm_class("MlpMixer", img_size=64, num_blocks=2),
    "mobilenetv3": timm("tf_mobilenetv3_small_minimal_100", 65),
    "nest": timm_class("Nest", img_size=64, embed_dims=(16, 32, 64), depths=(1, 1, 1)),
    "nfnet": timm("test_nfnet"),
    "pit": sized("pit_ti_224", depth=[1, 1, 1]),
    "regnet": timm("regnety_002"),
    "res2net": timm("res2net50_48w_2s", layers=[1, 1, 1, 1]),
    "resnest": timm("resnest14d"),
    "resnet": timm("test_resnet"),
    "sequencer": timm("sequencer2d_s", 28, layers=[1, 1, 1, 1]),
    "sknet": timm("skresnet18", layers=[1, 1, 1, 1]),
    "twins": sized("twins_svt_small", depths=[2, 1, 1, 1]),
    "vit": timm("test_vit", 160),
    "volo": timm_class("VOLO", img_size=64, layers=(1, 1, 1, 1), embed_dims=(32, 64, 64, 64), num_heads=(2, 2, 2, 2)),
    "xcit": sized("xcit_nano_12_p16_224", depth=2),
}
TORCHVISION = {
    "alexnet": torchvision("alexnet"),
    "googlenet": torchvision("googlenet", init_weights=False, aux_logits=False),
    "lraspp": torchvision("lraspp_mobilenet_v3_large", weights_backbone=None),
    "mnasnet": torchvision("mnasnet0_5"),
    "shufflenet": torchvision("shufflenet_v2_x0_5"),
    "squeezenet": torchvision("squeezenet1_1"),
}
TRANSFORMERS = {
    "bit": transformers("BitForImageClassification", **STAGES, num_groups=2),
    "clip": vit("CLIPVisionModelWithProjection"),
    "cvt": transformers("CvtForImageClassification", embed_dim=[16, 24, 48], depth=[1, 2, 3]),
    "deformable_detr": transformers(
        "DeformableDetrForObjectDetection",
        128,
        resnet(2, 3, 4),
        **DECODER | {"d_model": 64, "decoder_layers": 2},
        num_queries=10,
    ),
    "deit": vit("DeiTForImageClassificationWithTeacher"),
    "detr": transformers("DetrForObjectDetection", 64, resnet(4), **DECODER, num_queries=10),
    "dinov2": transformers("Dinov2Model", 56, **ENCODER),
    "dinov3": vit("DINOv3ViTModel"),
    "dpt": vit(
        "DPTForDepthEstimation",
        num_hidden_layers=4,
        backbone_out_indices=[0, 1, 2, 3],
        neck_hidden_sizes=[8, 8, 16, 16],
        fusion_hidden_size=16,
    ),
    "focalnet": transformers("FocalNetForImageClassification", embed_dim=16, depths=[1, 1, 1, 1]),
    "glpn": transformers("GLPNForDepthEstimation", depths=[1, 1, 1, 1]),
    "levit": transformers("LevitForImageClassification", image_size=64, depths=[1, 1, 1]),
    "mobilenet_v2": transformers("MobileNetV2ForSemanticSegmentation", 65, depth_multiplier=0.35),
    "mobilevit_v2": transformers("MobileViTV2ForImageClassification", width_multiplier=0.25, n_attn_blocks=[1, 1, 1]),
    "poolformer": transformers("PoolFormerForImageClassification", depths=[1, 1, 1, 1]),
    "pvt_v2": transformers("PvtV2ForImageClassification", depths=[1, 1, 1, 1]),
    "rt_detr": transformers(
        "RTDetrForObjectDetection",
        64,
        ("RTDetrResNetConfig", resnet(2, 3, 4)[1]),
        **DECODER,
        encoder_in_channels=[32, 32, 64],
        encoder_hidden_dim=32,
        decoder_in_channels=[32, 32, 32],
        num_queries=10,
    ),
    "segformer": transformers("SegformerForSemanticSegmentation", depths=[1, 1, 1, 1]),
    "siglip": vit("SiglipVisionModel"),
    "swin": transformers("SwinForImageClassification", **SWIN),
    "swin2sr": transformers(
        "Swin2SRForImageSuperResolution", 16, **SWIN | {"depths": [2], "num_heads": [2], "image_size": 16}
    ),
    "upernet": transformers(
        "UperNetForSemanticSegmentation", 64, resnet(1, 2, 3, 4), hidden_size=16, use_auxiliary_head=False
    ),
    "yolos": vit("YolosForObjectDetection", image_size=[96, 128], num_detection_tokens=10),
}
FAMILIES = {
    f"{library}/{family}": entry
    for library, table in (("timm", TIMM), ("torchvision", TORCHVISION), ("transformers", TRANSFORMERS))
    for family, entry in table.items()
}
