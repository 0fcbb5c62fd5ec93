<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-fusescope-recording">
    <comment>Recording of a PyTorch forward pass</comment>
    <icon name="fusescope"/>
    <glob pattern="*.fsr"/>
  </mime-type>
</mime-info>
