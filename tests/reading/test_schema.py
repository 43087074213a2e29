import numpy as np
from google.protobuf import descriptor_pb2
from grpc_tools import protoc

from caffe2onnx.caffe.schema import schema
from cases import ROOT


def test_our_reading_of_the_schema_is_protocs(tmp_path):
    output = tmp_path / "descriptors"
    assert protoc.main(["protoc", f"-I{ROOT / 'proto'}", f"--descriptor_set_out={output}", "caffe.proto"]) == 0
    messages = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file[0].message_type
    assert {message.name for message in messages} == schema().messages.keys()
    for message in messages:
        ours = schema().messages[message.name]
        assert [field.name for field in message.field] == list(ours)
        for field in message.field:
            mine = ours[field.name]
            scalar = descriptor_pb2.FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
            assert mine.type == (field.type_name.removeprefix(".caffe.") or scalar)
            assert (mine.number, mine.repeated) == (field.number, field.label == field.LABEL_REPEATED)
            if scalar == "float":
                assert np.float32(mine.default or 0) == np.float32(field.default_value or 0)
            else:
                assert (mine.default or "") == field.default_value
        for enum in message.enum_type:
            assert schema().enums[f"{message.name}.{enum.name}"] == {value.name: value.number for value in enum.value}
