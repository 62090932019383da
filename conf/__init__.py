"""The starter project and the settings of the local servers, shipped as `rowknit._conf`."""
