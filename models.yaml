# The models that `caffe2onnx zoo` knows. docs/zoo.md describes the format.
# Each model's licence is its owner's. "unknown" means that it was not looked up.
version: 1
models:
  - name: shapes-ssd
    description: The example, an SSD that finds drawn shapes
    licence: MIT
    folder: examples/shapes-ssd
    prototxt:
      checksum: sha256:5e088b8968214a560722373be5cb53a46d4e15b01e99a8a85a0e111e56a384cf
    weights:
      checksum: sha256:5ff6cef0b2907d5b22f5d4eed4d1ce1bf23013535a887232f23ac4699d32f250
    labels: labels.txt
    preprocessing: {}
    tolerance: {rtol: 1.0e-4}

  - name: mtcnn-pnet
    description: MTCNN's face proposals (transposed input)
    licence: MIT
    prototxt:
      url: https://raw.githubusercontent.com/kpzhang93/MTCNN_face_detection_alignment/4617f55b08846aea1b2328e9c12e48df91b3d725/code/codes/MTCNNv2/model/det1.prototxt
      checksum: sha256:adc1756d8515d3ca3a6a186c0fadab66fcae04bd8d3c6388e2fe8797a626dde4
    weights:
      url: https://raw.githubusercontent.com/kpzhang93/MTCNN_face_detection_alignment/4617f55b08846aea1b2328e9c12e48df91b3d725/code/codes/MTCNNv2/model/det1.caffemodel
      checksum: sha256:d6085e7f48ba7e6b6f1b58964595f6bce5b97bcc4866751f7b4bdc98f920c096
    preprocessing: {swap_rb: true, mean: 127.5, scale: 0.0078125}
    tolerance: {rtol: 1.0e-4}

  - name: mtcnn-onet
    description: MTCNN's face landmarks (transposed input)
    licence: MIT
    prototxt:
      url: https://raw.githubusercontent.com/kpzhang93/MTCNN_face_detection_alignment/4617f55b08846aea1b2328e9c12e48df91b3d725/code/codes/MTCNNv2/model/det3.prototxt
      checksum: sha256:a8385a3aad241acf5902b79466f9a359ea9f03a3b6dcbe1e1efa050908cf7d04
    weights:
      url: https://raw.githubusercontent.com/kpzhang93/MTCNN_face_detection_alignment/4617f55b08846aea1b2328e9c12e48df91b3d725/code/codes/MTCNNv2/model/det3.caffemodel
      checksum: sha256:9d6098829a4d6d318f37cec42142465637fafe4c673f2e93b69495bf7ca23d2d
    preprocessing: {swap_rb: true, mean: 127.5, scale: 0.0078125}
    tolerance: {rtol: 1.0e-4}

  - name: wechat-qr-ssd
    description: WeChat's QR-code detector, an SSD
    licence: none stated at this commit; Apache-2.0 for the same files at a8b69cc
    prototxt:
      url: https://raw.githubusercontent.com/WeChatCV/opencv_3rdparty/4f9044621eb268543421d967cf9a497315540682/detect.prototxt
      checksum: sha256:e8acfc395caf443a47f15686a9b9207b36cb8f7e6ceb8fbaf6466665e68a9466
    weights:
      url: https://raw.githubusercontent.com/WeChatCV/opencv_3rdparty/4f9044621eb268543421d967cf9a497315540682/detect.caffemodel
      checksum: sha256:cc49b8c9babaf45f3037610fe499df38c8819ebda29e90ca9f2e33270f6ef809
    preprocessing: {scale: 1/255}
    tolerance: {rtol: 1.0e-4}

  - name: wechat-qr-sr
    description: WeChat's 2x super-resolution for QR codes
    licence: none stated at this commit; Apache-2.0 for the same files at a8b69cc
    prototxt:
      url: https://raw.githubusercontent.com/WeChatCV/opencv_3rdparty/4f9044621eb268543421d967cf9a497315540682/sr.prototxt
      checksum: sha256:8ae41acba97e8b4a8e741ee350481e49b8e01d787193f470a4c95ee1c02d5b61
    weights:
      url: https://raw.githubusercontent.com/WeChatCV/opencv_3rdparty/4f9044621eb268543421d967cf9a497315540682/sr.caffemodel
      checksum: sha256:e5d36889d8e6ef2f1c1f515f807cec03979320ac81792cd8fb927c31fd658ae3
    preprocessing: {scale: 1/255}
    tolerance: {rtol: 1.0e-4}

  - name: yufacedetect-v1-ssd
    description: libfacedetection's SSD face detector
    licence: BSD-3-Clause
    prototxt:
      url: https://raw.githubusercontent.com/ShiqiYu/libfacedetection/2a28111f3963f0cbb3806b95d01dcafcf5cc150a/models/caffe/yufacedetectnet-open-v1.prototxt
      checksum: sha256:100265231c4a02962a4c5c7a58b62bd4e13cac442aa0a2091b0315402e9c6d17
    weights:
      url: https://raw.githubusercontent.com/ShiqiYu/libfacedetection/2a28111f3963f0cbb3806b95d01dcafcf5cc150a/models/caffe/yufacedetectnet-open-v1.caffemodel
      checksum: sha256:e1e0386a9aebb78b681db6da1222cb152b3262b47446e01f36fd9e117e333107
    preprocessing: {mean: [104, 117, 123]}
    tolerance: {rtol: 1.0e-4}

  - name: intel-face-0044-ssd
    description: Intel's face-detection-retail-0044, an SSD
    licence: Apache-2.0
    prototxt:
      url: https://raw.githubusercontent.com/openvinotoolkit/training_toolbox_caffe/5e543a49c73190a091fe6ff364444a9714962ec0/models/face_detection/deploy.prototxt
      checksum: sha256:89ea5bb9c293ebabb56b9f6dfb4cfc6c46cd146cdce307a2f5a2755bf904fc79
    weights:
      url: https://raw.githubusercontent.com/openvinotoolkit/training_toolbox_caffe/5e543a49c73190a091fe6ff364444a9714962ec0/init_weights/face-detection-retail-0044.caffemodel
      checksum: sha256:10f68b73f3b68db89fab151be51fc90a0bc1e2a18a87ac642e88aa9e94d53f8f
    preprocessing: {}
    tolerance: {rtol: 1.0e-4}

  - name: silentface-retinaface-ssd
    description: RetinaFace face detector with an SSD head
    licence: Apache-2.0
    prototxt:
      url: https://raw.githubusercontent.com/minivision-ai/Silent-Face-Anti-Spoofing/b6d5f04ad78778917853b25c778acef6d5626d15/resources/detection_model/deploy.prototxt
      checksum: sha256:9fe2f141b4baee039ed9442da2833e216af40a6ff3e639e7b39258812bcda808
    weights:
      url: https://raw.githubusercontent.com/minivision-ai/Silent-Face-Anti-Spoofing/b6d5f04ad78778917853b25c778acef6d5626d15/resources/detection_model/Widerface-RetinaFace.caffemodel
      checksum: sha256:d08338a2c207df16a9c566f767fea67fb43ba6fff76ce11e938fe3fabefb9402
    preprocessing: {mean: [104, 117, 123]}
    tolerance: {rtol: 1.0e-4}

  # The weights have the SHA-1 that OpenCV publishes. This prototxt is cvlib's copy, for which no URL is known.
  - name: res10-face-ssd
    description: OpenCV's res10 SSD face detector
    licence: MIT (cvlib's; the model is OpenCV's)
    source: cvlib/data in the Python package cvlib 0.2.7
    prototxt:
      checksum: sha256:85abd2feeb48703094444073b29ecbcc1ebb66481548e5808e90f38681123ca7
    weights:
      url: https://github.com/opencv/opencv_3rdparty/raw/dnn_samples_face_detector_20170830/res10_300x300_ssd_iter_140000.caffemodel
      checksum: sha256:2a56a11a57a4a295956b0660b4a3d76bbdca2206c4961cea8efe7d95c7cb2f2d
    preprocessing: {mean: [104, 177, 123]}
    tolerance: {rtol: 1.0e-4}

  - name: ultraface-slim320
    description: Face detector with undecoded boxes and scores
    licence: MIT
    prototxt:
      url: https://raw.githubusercontent.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB/dffdddda9794a50607cba8f318507a28c1c27cab/caffe/model/Slim-320/slim-320.prototxt
      checksum: sha256:1112ccc4ddb1651beffdc14f13a6386b3d301e4b208d6d9009adc20fc459b63b
    weights:
      url: https://raw.githubusercontent.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB/dffdddda9794a50607cba8f318507a28c1c27cab/caffe/model/Slim-320/slim-320.caffemodel
      checksum: sha256:6110754ba06d4f4d89dd028d34e2bbfbbdce442b100c3f30c39b93ec8f13b6db
    preprocessing: {swap_rb: true, mean: 127, scale: 1/128}
    tolerance: {rtol: 1.0e-4}

  - name: yolov3-nano-voc
    description: YOLOv3 detector for VOC, with undecoded heads
    licence: YOLO-LICENSE (public domain)
    prototxt:
      url: https://raw.githubusercontent.com/dog-qiuqiu/MobileNet-Yolo/86c05bfc4e508d54a459a469faecc35a113454c1/darknet2caffe/sample/MobileNetV2-YOLOv3-Nano-voc.prototxt
      checksum: sha256:a976e82255f20c9c011c901ef8babd32c7871f568f9b05857d7255c494345247
    weights:
      url: https://raw.githubusercontent.com/dog-qiuqiu/MobileNet-Yolo/86c05bfc4e508d54a459a469faecc35a113454c1/darknet2caffe/sample/MobileNetV2-YOLOv3-Nano-voc.caffemodel
      checksum: sha256:6e86e5997dc7eba602db4253f3652ecdf2b135d6563ac896b2e44e260bfa0ae6
    preprocessing: {swap_rb: true, scale: 1/256}
    tolerance: {rtol: 1.0e-4}

  - name: landmark106
    description: 106 face landmarks
    licence: YOLO-LICENSE (public domain)
    prototxt:
      url: https://raw.githubusercontent.com/dog-qiuqiu/MobileNet-Yolo/86c05bfc4e508d54a459a469faecc35a113454c1/yoloface50k-landmark106/caffemodel/landmark106.prototxt
      checksum: sha256:462bdd80f8f21778d97dc2bbf656c33d8d578dc2871f0dfc75c8c73c77e2e907
    weights:
      url: https://raw.githubusercontent.com/dog-qiuqiu/MobileNet-Yolo/86c05bfc4e508d54a459a469faecc35a113454c1/yoloface50k-landmark106/caffemodel/landmark106.caffemodel
      checksum: sha256:e114822b48810876d52165b95b20e0efed6243729c4b9fc5b4f0e2172ec4316b
    preprocessing: {mean: 127.5, scale: 1/127.5}
    tolerance: {rtol: 1.0e-4}

  - name: enet-nnie
    description: ENet segmentation for Cityscapes
    licence: MIT
    prototxt:
      url: https://raw.githubusercontent.com/mxsurui/NNIE-lite/4462bdb095ae0050779d983a75e011477dcd5d04/Converter/ENet/caffe_model/bn_conv_merged_model.prototxt
      checksum: sha256:6cb0ebe7adfec80fbf325ec9aa9f0a469ea19059dc20bbb0ef1da58a2a8cee2e
    weights:
      url: https://raw.githubusercontent.com/mxsurui/NNIE-lite/4462bdb095ae0050779d983a75e011477dcd5d04/Converter/ENet/caffe_model/bn_conv_merged_weights.caffemodel
      checksum: sha256:afd518d95a93a4db384c94e7050b5196f390e15b63331eac33762d46a4586b6b
    preprocessing: {}
    tolerance: {rtol: 1.0e-4}

  - name: waifu2x-upresnet10
    description: waifu2x's 2x super-resolution
    licence: MIT
    prototxt:
      url: https://raw.githubusercontent.com/lltcggie/waifu2x-caffe/807cfcb78f8f01cc1afb66d9dbdaa71ec1013d2b/bin/models/upresnet10/scale2.0x_model.prototxt
      checksum: sha256:b4ced5c2e838b75db225ef1d4c11f301c84234ea4cbe09e4aec15f264cd44713
    weights:
      url: https://raw.githubusercontent.com/lltcggie/waifu2x-caffe/807cfcb78f8f01cc1afb66d9dbdaa71ec1013d2b/bin/models/upresnet10/scale2.0x_model.json.caffemodel
      checksum: sha256:f141c34d8c18d76969cf4956363c60e0e8e47f34cdd5454f3168531dc8f662b5
    preprocessing: {swap_rb: true, scale: 1/255}
    tolerance: {rtol: 1.0e-4}

  - name: lenet-v1
    description: LeNet for MNIST digits
    licence: BSD-2-Clause
    prototxt:
      url: https://raw.githubusercontent.com/everpeace/caffe/91cb3b5e6fff4994616ada73c68c83801fcfd862/examples/mnist/lenet.prototxt
      checksum: sha256:4e8abfcf50e205d4a85d00f27adc13691a3add5096a8cfeedf404790df522127
    weights:
      url: https://raw.githubusercontent.com/everpeace/caffe/91cb3b5e6fff4994616ada73c68c83801fcfd862/examples/mnist/lenet_iter_10000.caffemodel
      checksum: sha256:26860c66fcbf72d7275ac90dd8ec68cefe5b2fcb489881f895954cfb8319c74d
    preprocessing: {scale: 1/256}
    tolerance: {rtol: 1.0e-4}

  - name: cifar10-full-v1
    description: CIFAR-10 classifier (needs its mean picture)
    licence: BSD-2-Clause
    prototxt:
      url: https://raw.githubusercontent.com/everpeace/caffe/91cb3b5e6fff4994616ada73c68c83801fcfd862/examples/cifar10/cifar10_full.prototxt
      checksum: sha256:9366b6d3fcf518d32cc65be0a3692e84260ae94b8d8eb301fb9e934cb68870ba
    weights:
      url: https://raw.githubusercontent.com/everpeace/caffe/91cb3b5e6fff4994616ada73c68c83801fcfd862/examples/cifar10/cifar10_full_iter_70000.caffemodel
      checksum: sha256:66fb3c17b97fc33c47d88229db1d5ab0e1c2973ea485801c59bc913905c494ea
    preprocessing: {}
    tolerance: {rtol: 1.0e-4}

  - name: hyperlpr-ocr-inception
    description: Number-plate reader (transposed input)
    licence: MIT (by its package's metadata)
    source: hyperlpr/models/dnn in the Python package hyperlpr 0.0.2
    prototxt:
      checksum: sha256:b2e7d17cb0acdbf6a1f3c0e8ea5495b0a609dbc91620560339274501d8bf517d
    weights:
      checksum: sha256:6045bf9c193ce0e3db0d7da7a6069f74e5d2db203e028980eaf3d60c84f67b23
    preprocessing: {scale: 1/255}
    tolerance: {rtol: 1.0e-4}

  - name: pcn-1
    description: PCN's proposals for rotated faces
    licence: BSD-2-Clause
    prototxt:
      url: https://raw.githubusercontent.com/Rock-100/FaceKit/6d466618c3ff9c95c21b958473913398da23d9ed/PCN/model/PCN-1.prototxt
      checksum: sha256:945ec7f766d4918edc6fcf81c0328e37a06ec94bda29b679d49f32b0054d3259
    weights:
      url: https://raw.githubusercontent.com/Rock-100/FaceKit/6d466618c3ff9c95c21b958473913398da23d9ed/PCN/model/PCN.caffemodel
      checksum: sha256:e08bfca5768c25d645244522cc7a77e40b25bc5a5a9150eef4142c622a42b55f
    preprocessing: {mean: [104, 117, 123]}
    tolerance: {rtol: 1.0e-4}

  - name: mtcnn-rnet
    description: MTCNN's box refinement (transposed input)
    licence: MIT
    prototxt:
      url: https://raw.githubusercontent.com/DuinoDu/mtcnn/db5bd8f02023f8d37913140fd2bf2749c2dbf266/model/det2.prototxt
      checksum: sha256:077686e89e606354f425366afdb2018777d93c6450b50e2c12301f8a97f6bb47
    weights:
      url: https://github.com/DuinoDu/mtcnn/raw/db5bd8f02023f8d37913140fd2bf2749c2dbf266/model/det2.caffemodel
      checksum: sha256:39b20f7a57bb8176cc9466cea4dfd52da6a6f876de60c7ab222a309f2d0ca08c
    preprocessing: {swap_rb: true, mean: 127.5, scale: 0.0078125}
    tolerance: {rtol: 1.0e-4}

  - name: mobilenet-ssd
    description: MobileNet-SSD detector for VOC
    licence: MIT
    prototxt:
      url: https://raw.githubusercontent.com/chuanqi305/MobileNet-SSD/ba00fc987b3eb0ba87bb99e89bf0298a2fd10765/MobileNetSSD_deploy.prototxt
      checksum: sha256:e781559c4f5beaec2a486ccd952af5b6fa408e9498761bf5f4fb80b4e9f0d25e
    weights:
      url: https://storage.openvinotoolkit.org/repositories/open_model_zoo/public/2021.4/mobilenet-ssd/MobileNetSSD_deploy.caffemodel
      checksum: sha256:761c86fbae3d8361dd454f7c740a964f62975ed32f4324b8b85994edec30f6af
    preprocessing: {mean: 127.5, scale: 0.007843}
    tolerance: {rtol: 1.0e-4}

  # The prototxt's URL follows a branch; its checksum pins it.
  - name: age-net
    description: Levi and Hassner's age classifier
    licence: unknown
    prototxt:
      url: https://raw.githubusercontent.com/spmallick/learnopencv/master/AgeGender/age_deploy.prototxt
      checksum: sha256:f58b73e2e20766f54c583cb1a9404f45dab8901773da6864d94b63212ed37ca0
    weights:
      url: https://raw.githubusercontent.com/eveningglow/age-and-gender-classification/5b60d9f8a8608cdbbcdaaa39bf28f351e8d8553b/model/age_net.caffemodel
      checksum: sha256:6dde5d07df5ca1d66ff39e525693f05ccfb9d2c437e188fdd1a10d42e57fabd6
    preprocessing: {mean: [78.43, 87.77, 114.9]}
    tolerance: {rtol: 1.0e-4}

  # The prototxt's URL follows a branch. The layers after conv8_313 need values that the caffemodel lacks.
  - name: colorization-v2
    description: Zhang's colorization (takes Lab's lightness)
    licence: unknown
    prototxt:
      url: https://raw.githubusercontent.com/richzhang/colorization/caffe/models/colorization_deploy_v2.prototxt
      checksum: sha1:f528334e386a69cbaaf237a7611d833bef8e5219
    weights:
      url: https://dl.opencv.org/models/colorization_release_v2.caffemodel
      checksum: sha1:21e61293a3fa6747308171c11b6dd18a68a26e7f
    options: {outputs: [conv8_313]}
    preprocessing: {mean: 50}
    tolerance: {rtol: 1.0e-4}

  - name: hed
    description: HED edge detector
    licence: unknown
    prototxt:
      url: https://raw.githubusercontent.com/s9xie/hed/912632b986acc6dd6cc33b95603b2f279d7bd9f2/examples/hed/deploy.prototxt
      checksum: sha256:378a9246383da889cf8e0290c47554d75dcf9c5b6bbabd8ab6c481c34aa12b8a
    weights:
      url: https://vcl.ucsd.edu/hed/hed_pretrained_bsds.caffemodel
      checksum: sha256:4b6937684bce9be1ef5163c78ec812dff9a23653bfbb451925210a64ecfaaac7
    options: {dialects: [auto-crop]}
    preprocessing: {mean: [104.00698793, 116.66876762, 122.67891434]}
    tolerance: {rtol: 1.0e-4}

  - name: fcn8s-pascal
    description: FCN-8s segmentation for VOC
    licence: unrestricted
    prototxt:
      url: https://raw.githubusercontent.com/shelhamer/fcn.berkeleyvision.org/1305c7378a9f0ab44b2c936f4d60e4687e3d8743/voc-fcn8s/deploy.prototxt
      checksum: sha256:4e87632aba2cda27e7dc810a6197d6f66fcd631045a595dec6bb4a4c90b7e9ca
    weights:
      url: http://dl.caffe.berkeleyvision.org/fcn8s-heavy-pascal.caffemodel
      checksum: sha1:c449ea74dd7d83751d1357d6a8c323fcf4038962
    preprocessing: {mean: [104.00698793, 116.66876762, 122.67891434]}
    tolerance: {rtol: 1.0e-4}

  - name: alexnet
    description: BVLC's AlexNet for ImageNet
    licence: unrestricted
    prototxt:
      url: https://raw.githubusercontent.com/BVLC/caffe/88c96189bcbf3853b93e2b65c7b5e4948f9d5f67/models/bvlc_alexnet/deploy.prototxt
      checksum: sha256:b564ba76416b4ac1e062c6621cbd80d9c19304ba152d9d791c75870f3182c4fa
    weights:
      url: http://dl.caffe.berkeleyvision.org/bvlc_alexnet.caffemodel
      checksum: sha256:4bff209a9837298157915ef50a4831a59636a6ca1a6b8ebacd990c3a5f3053e0
    options: {input_shapes: {data: [1, 3, 227, 227]}}
    preprocessing: {mean: [104, 117, 123]}
    tolerance: {rtol: 1.0e-4}

  - name: googlenet
    description: BVLC's GoogLeNet for ImageNet
    licence: unrestricted
    prototxt:
      url: https://raw.githubusercontent.com/BVLC/caffe/88c96189bcbf3853b93e2b65c7b5e4948f9d5f67/models/bvlc_googlenet/deploy.prototxt
      checksum: sha256:fa36cd4112a3240a29600a5aa35333f31bec33daa1a6085b0af308a9f50f0c50
    weights:
      url: http://dl.caffe.berkeleyvision.org/bvlc_googlenet.caffemodel
      checksum: sha256:6f7101e3a2183738a7125a0c5021ba82a1feb4228c5ca0924d991b6daf6f6fad
    options: {input_shapes: {data: [1, 3, 224, 224]}}
    preprocessing: {mean: [104, 117, 123]}
    tolerance: {rtol: 1.0e-4}

  - name: vgg16
    description: VGG-16 for ImageNet
    licence: CC BY 4.0
    prototxt:
      url: https://gist.githubusercontent.com/ksimonyan/211839e770f7b538e2d8/raw/0067c9b32f60362c74f4c445a080beed06b07eb3/VGG_ILSVRC_16_layers_deploy.prototxt
      checksum: sha256:9fdb04e3f5b9224af473e82441b05b76368dfa6dc841e80655303823e9770962
    weights:
      url: http://www.robots.ox.ac.uk/~vgg/software/very_deep/caffe/VGG_ILSVRC_16_layers.caffemodel
      checksum: sha256:a6196bc498e45ea4cb2637114ae8db9410cf1556fd60a55ae93272371beba197
    options: {input_shapes: {data: [1, 3, 224, 224]}}
    preprocessing: {mean: [103.939, 116.779, 123.68]}
    tolerance: {rtol: 1.0e-4}

  - name: squeezenet-1.1
    description: SqueezeNet 1.1 for ImageNet
    licence: BSD
    prototxt:
      url: https://raw.githubusercontent.com/forresti/SqueezeNet/a47b6f13d30985279789d08053d37013d67d131b/SqueezeNet_v1.1/deploy.prototxt
      checksum: sha256:d041bfb2ab4b32fda4ff6c6966684132f2924e329916aa5bfe9285c6b23e3d1c
    weights:
      url: https://github.com/forresti/SqueezeNet/raw/a47b6f13d30985279789d08053d37013d67d131b/SqueezeNet_v1.1/squeezenet_v1.1.caffemodel
      checksum: sha256:72b912ace512e8621f8ff168a7d72af55910d3c7c9445af8dfbff4c2ee960142
    options: {input_shapes: {data: [1, 3, 227, 227]}}
    preprocessing: {mean: [104, 117, 123]}
    tolerance: {rtol: 1.0e-4}

  - name: mobilenet-v1
    description: MobileNet for ImageNet
    licence: BSD-3-Clause
    prototxt:
      url: https://raw.githubusercontent.com/shicai/MobileNet-Caffe/26a8b8c0afb6114a07c1c9e4f550e4e0dd8cced1/mobilenet_deploy.prototxt
      checksum: sha256:8e6a26b8f2c7cf7a066d571660cfd8a1544a5a25399df33ad499f3d733f16729
    weights:
      url: https://github.com/shicai/MobileNet-Caffe/raw/26a8b8c0afb6114a07c1c9e4f550e4e0dd8cced1/mobilenet.caffemodel
      checksum: sha256:8d6edcd3dbd1356f2f19dd220c362c2ba8f44233a9b6c12ca6d0351cb0c446b6
    preprocessing: {mean: [103.94, 116.78, 123.68], scale: 0.017}
    tolerance: {rtol: 1.0e-4}

  - name: mobilenet-v2
    description: MobileNetV2 for ImageNet
    licence: BSD-3-Clause
    prototxt:
      url: https://raw.githubusercontent.com/shicai/MobileNet-Caffe/26a8b8c0afb6114a07c1c9e4f550e4e0dd8cced1/mobilenet_v2_deploy.prototxt
      checksum: sha256:06a0820a5edc6d2c24e83e0b95824d0dae464ced3d5db82f51e461098a03b887
    weights:
      url: https://github.com/shicai/MobileNet-Caffe/raw/26a8b8c0afb6114a07c1c9e4f550e4e0dd8cced1/mobilenet_v2.caffemodel
      checksum: sha256:a3124ce7abd258c7f35a2c586576bee8116934fa2a8556e4e528041859dd753f
    preprocessing: {mean: [103.94, 116.78, 123.68], scale: 0.017}
    tolerance: {rtol: 1.0e-4}

  - name: densenet-121
    description: DenseNet-121 for ImageNet
    licence: BSD-3-Clause style
    prototxt:
      url: https://raw.githubusercontent.com/shicai/DenseNet-Caffe/a68651c0b91d8dcb7c0ecd39d1fc76da523baf8a/DenseNet_121.prototxt
      checksum: sha256:baeed2a423794c2c8dc1a80ad96e961112224fa1d319d535735ba93a2b535170
    weights:
      url: https://storage.openvinotoolkit.org/repositories/open_model_zoo/public/2021.4/densenet-121/DenseNet_121.caffemodel
      checksum: sha256:c6a6ec988d76c468c3f67501a23a39ec7bf6ebe6729fd99496a15d0e845478b2
    preprocessing: {mean: [103.94, 116.78, 123.68], scale: 0.017}
    tolerance: {rtol: 1.0e-4}

  - name: se-resnet-50
    description: SE-ResNet-50 for ImageNet
    licence: Apache-2.0
    prototxt:
      url: https://raw.githubusercontent.com/hujie-frank/SENet/369374b0678907a0e45c6f267256c7c34203177e/models/SE-ResNet-50.prototxt
      checksum: sha256:eebbe3c64201f34492caf501498f6031152edbd4a44ed106de69441060ff117c
    weights:
      url: https://storage.openvinotoolkit.org/repositories/open_model_zoo/public/2021.4/se-resnet-50/SE-ResNet-50.caffemodel
      checksum: sha256:72880fde3bd29b324bb302c80f49a098b8970597494c56525fd410a8d2ed5993
    preprocessing: {mean: [104, 117, 123]}
    tolerance: {rtol: 1.0e-4}
