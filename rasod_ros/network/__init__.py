"""The RA-SOD network in PyTorch. Only `config` and `metadata` can be imported without torch.

The attribute names of the `nn.Module` classes are checkpoint keys, and the recipe key `freeze`
matches them. Renaming one requires a new `metadata.FORMAT_VERSION` and a migration.

Tensor shapes use B for the batch size, C for channels, H×W for the input size and h×w for the
size of a feature level. Section, equation and table numbers refer to the RA-SOD paper.
"""
