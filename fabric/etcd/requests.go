package etcd

import pb "go.etcd.io/etcd/api/v3/etcdserverpb"

// keyPrefix is a key prefix that ends in a slash.
type keyPrefix string

func (f keyPrefix) key(name string) []byte { return []byte(string(f) + name) }

// end is the first key after the folder's: "0" follows "/".
func (f keyPrefix) end() []byte { return []byte(f[:len(f)-1] + "0") }

func (f keyPrefix) name(key []byte) string { return string(key[len(f):]) }

// names asks for the folder's first keys, or with a limit of zero for all.
func (f keyPrefix) names(limit int64) *pb.RangeRequest {
	return &pb.RangeRequest{Key: f.key(""), RangeEnd: f.end(), KeysOnly: true, Limit: limit}
}

func put(key []byte, value string, lease int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: []byte(value), Lease: lease}}}
}

func remove(key []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key, PrevKv: true}}}
}

// createdAt holds if the key was created at that revision, or at zero if it does not exist.
func createdAt(key []byte, revision int64) *pb.Compare {
	return &pb.Compare{Key: key, Target: pb.Compare_CREATE, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: revision}}
}

func exists(key []byte) *pb.Compare {
	condition := createdAt(key, 0)
	condition.Result = pb.Compare_GREATER
	return condition
}
